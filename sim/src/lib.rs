//! A CPU stand-in for the CUDA driver.
