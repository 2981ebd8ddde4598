"""The publications behind the methods and rules, as reports cite them."""

UNET = "Ronneberger O et al. U-Net: convolutional networks for biomedical image segmentation. MICCAI 2015:234"
SPICULATION = (
    "Spiculation sign recognition in a pulmonary nodule based on spiking neural P systems. "
    "BioMed Res Int 2020;2020:6619076"
)
MEM_ANFIS = (
    "Lavanya M et al. Lung cancer segmentation and diagnosis of lung cancer staging using MEM and ANFIS. "
    "Biomed Res 2018;29(14)"
)
LUNG_RADS = "Lung-RADS v2022: Christensen J et al. Chest 2024;165:738"
FLEISCHNER = "Fleischner Society 2017: MacMahon H et al. Radiology 2017;284:228"
BROCK = "Brock model: McWilliams A et al. N Engl J Med 2013;369:910"
TNM = "T categories: Rami-Porta R et al. J Thorac Oncol 2015;10:990; Travis WD et al. J Thorac Oncol 2016;11:1204"
DOUBLING_TIME = "BTS 2015 and volume doubling time: Callister ME et al. Thorax 2015;70:ii1"
LIVER_NETWORK = (
    "Lin W et al. Improved medical image segmentation model based on 3D U-Net. J Donghua Univ (Eng Ed) 2022;39:311"
)
RECIST = "RECIST 1.1: Eisenhauer EA et al. Eur J Cancer 2009;45:228"
MILAN = "Milan criteria: Mazzaferro V et al. N Engl J Med 1996;334:693"
EXTENDED_TRANSPLANT_CRITERIA = (
    "UCSF: Yao FY et al. Hepatology 2001;33:1394. Up-to-seven: Mazzaferro V et al. Lancet Oncol 2009;10:35"
)
BRISBANE = "Brisbane 2000 terminology: Strasberg SM et al. HPB 2000;2:333"
STANDARD_LIVER = (
    "Standard liver volume: Vauthey JN et al. Liver Transpl 2002;8:233; Urata K et al. Hepatology 1995;21:1317"
)
THYROID = (
    "Singh N, Jindal A. A segmentation method and comparison of classification methods for thyroid ultrasound "
    "images. Int J Comput Appl 2012;50(11)"
)
LOCALISED_CONTOURS = (
    "Lankton S, Tannenbaum A. Localizing region-based active contours. IEEE Trans Image Process 2008;17:2029"
)
