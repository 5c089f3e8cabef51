"""Labelled sets, patient splits and augmentation."""
