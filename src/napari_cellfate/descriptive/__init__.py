"""Descriptions of the states that need no model: stays, dwell times, incidence and rates."""
