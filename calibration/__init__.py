"""The calibration suite: the analyses of catmodels, measured on data with a known truth. Run `make calibration`."""
