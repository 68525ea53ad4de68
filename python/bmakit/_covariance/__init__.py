"""Correlated errors and flat-prior controls. Given the covariance, a fit is Gaussian and linear."""
