"""The fault campaign: real processes under real faults, and a check of what their clients saw."""
