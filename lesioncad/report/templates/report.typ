// The PDF layout of export/document.py's PrintedReport.
#let report = json(bytes(sys.inputs.report))
#let (ink, soft, rule, tint, accent, amber) = ("1c2733", "566472", "d5dce3", "f2f6f9", "14587f", "7a4d00").map(rgb)
#let figure-gap = 2mm

// Keeps right-to-left text from reordering its neighbours.
#let isolate(value) = if value.contains(regex("[\u{0590}-\u{08ff}]")) { "\u{2068}" + value + "\u{2069}" } else { value }

#set document(title: report.title, date: none)
#set text(font: ("Libertinus Serif", "WenQuanYi Micro Hei", "DejaVu Sans Mono"), size: 10pt, fill: ink, lang: "en")
#set text(ligatures: false)
#set par(leading: 0.5em, spacing: 0.65em)
#set block(spacing: 0.8em)
#set page(
  paper: "a4",
  margin: (x: 17mm, top: 14mm, bottom: 19mm),
  footer: context text(8pt, soft, grid(
    columns: (1fr, auto),
    gutter: 1em,
    report.footer.map(isolate).join(" | "), [Page #counter(page).display("1 of 1", both: true)],
  )),
)
// File names and UIDs have no spaces to wrap at.
#show regex("[!-~]{36,}"): word => word.text.clusters().chunks(12).map(chunk => box(chunk.join())).join()
#show heading.where(level: 1): set text(17pt)
#show heading.where(level: 2): set text(11pt, accent)
#show heading.where(level: 2): set block(above: 1.1em, below: 0.55em)
#show heading.where(level: 3): set text(10pt)
#show heading.where(level: 3): set block(above: 0.9em, below: 0.5em)

#let render-title(title, status: none) = block(stroke: (bottom: 1.2pt + accent), inset: (bottom: 6pt), grid(
  columns: (1fr, auto),
  align: horizon,
  heading(level: 1, title), status,
))

#let render-lines(lines) = for line in lines { par(isolate(line)) }

#let render-fields(fields, columns) = grid(
  columns: columns,
  column-gutter: 0.8em,
  row-gutter: 0.6em,
  ..fields.map(((name, value)) => (text(soft, name), isolate(value))).flatten(),
)

#let render-svg(svg, description, ..options) = {
  let namespaces = "<svg xmlns=\"http://www.w3.org/2000/svg\" xmlns:xlink=\"http://www.w3.org/1999/xlink\" "
  let source = if svg.contains("xmlns=") { svg } else { svg.replace("<svg ", namespaces, count: 1) }
  image(bytes(source), format: "svg", alt: description, ..options)
}

#let render-figures(figures, width) = grid(
  columns: (width,) * calc.min(figures.len(), 5),
  gutter: figure-gap,
  ..figures.map(item => block(breakable: false, stack(
    spacing: 3pt,
    render-svg(item.svg, item.caption, width: width),
    text(8pt, soft, item.caption),
  ))),
)

#let render-table(section) = {
  let is-wide = section.headings.len() > 8
  let lengths = range(section.headings.len()).map(index => calc.max(..section.rows.map(row => row.at(index).len())))
  set text(if is-wide { 8.5pt } else { 9pt })
  table(
    // In a wide table, only the columns of prose wrap.
    columns: lengths.map(length => if is-wide and length > 16 { 1fr } else { auto }),
    stroke: (_, _) => (bottom: 0.5pt + rule),
    inset: (left: 0pt, right: if is-wide { 6pt } else { 9pt }, y: 3.5pt),
    table.header(..section.headings.map(name => text(soft, name))),
    // A measurement and its unit stay on one line.
    ..section.rows.flatten().map(cell => table.cell(breakable: false, if cell.len() < 16 { box(cell) } else { cell })),
  )
}

#let render-assessment(item) = block(fill: tint, inset: 5pt, width: 100%, spacing: 4pt, grid(
  columns: (48mm, 1fr),
  gutter: 0.8em,
  [#item.guideline#if item.provisional [, provisional] #text(accent, weight: "bold", [#item.category])],
  (item.advice, if item.rule != none { text(soft, item.rule) }).filter(part => part != none).join(linebreak()),
))

#let render-section(section) = {
  let (figures, fields) = (section.figures, section.fields)
  if figures.len() in (1, 2, 3) and fields != () {
    grid(columns: (auto, 1fr), gutter: 4mm, render-figures(figures, 31mm), render-fields(fields, (auto, 1fr)))
  } else {
    if figures != () { render-figures(figures, 33mm) }
    if fields != () { render-fields(fields, (auto, 1fr, auto, 1fr)) }
  }
  if section.rows != () { render-table(section) }
  if section.chart_svg != none { render-svg(section.chart_svg, section.title, width: 110mm) }
  section.assessments.map(render-assessment).join()
  if section.notes != () { text(9pt, amber, render-lines(section.notes)) }
  if section.details != () { text(7.5pt, render-fields(section.details, (auto, 1fr) * 4)) }
}

#render-title(report.title, status: text(if report.is_provisional { amber } else { rgb("1c6334") }, strong(report.status)))
#block(stroke: (bottom: 0.5pt + rule), inset: (bottom: 6pt), width: 100%, if report.identification == () {
  report.identification_note
} else {
  report.identification.map(((name, value)) => box[#text(soft, name) #strong(isolate(value))]).join(h(1.2em, weak: true))
})
#if "font_notice" in report { text(amber, report.font_notice) }
#render-fields(report.context, (22mm, 1fr))

#if report.findings != () or report.key_figures != () { heading(level: 2)[Findings] }
#for section in report.findings {
  if report.findings.len() > 1 { heading(level: 3, section.title) }
  render-section(section)
}
#if report.key_figures != () { render-figures(report.key_figures, 33mm) }

#if report.other_findings != () {
  heading(level: 2)[Other findings]
  render-lines(report.other_findings)
}

#heading(level: 2)[Impression]
#block(fill: tint, stroke: (left: 2.5pt + accent), inset: 8pt, width: 100%, sticky: true, {
  set par(hanging-indent: 1em, spacing: 0.75em)
  render-lines(report.impression)
  if report.recommendation != none { par(strong("Recommendation: " + report.recommendation)) }
})
#block(breakable: false, {
  par(strong(report.signature))
  par(text(8pt, soft)[#report.research_use_notice Written by #report.generator.])
})

#pagebreak()
#set text(9pt)
#render-title[Appendix]
#for section in report.appendix {
  let marker = if section.colour != none { box(pdf.artifact(circle(radius: 3.5pt, fill: rgb(section.colour)))) + h(4pt) }
  let body = heading(level: 2, marker + section.title) + render-section(section)
  let is-figure-pair = section.figures.len() == 2 and section.fields + section.rows + section.assessments == ()
  // Two such sections share a row.
  if is-figure-pair { box(width: 49%, inset: (top: 0.8em), body) } else {
    block(breakable: section.rows.len() > 12, above: 1.3em, body)
  }
}

#if report.reader_changes != () {
  heading(level: 2)[Changes by the reader]
  list(..report.reader_changes)
}

#heading(level: 2)[Methods]
#set text(8pt)
#render-fields(report.methods, (48mm, 1fr))
#enum(..report.citations)
