"""Images with their geometry: grids, masks, resampling and measurements."""
