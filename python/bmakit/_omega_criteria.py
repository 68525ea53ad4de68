"""The target ranges by which the paper chooses ω (its section 5.1)."""

OMEGA_CRITERIA = {
    "acceptance": (0.15, 0.20),
    "top_ten_mass": (0.07, 0.10),
    "visit_correlation": (0.99, 1.0),
}
