"""EB-OLM, the Efforts-Based Outlook Learning Model: an optimiser that needs no gradient."""

from cloud_trainer.ebolm.optimiser import Minimum, minimize

__all__ = ["Minimum", "minimize"]
