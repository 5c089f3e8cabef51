"""The hub: it enrols clinics, keeps their results, serves gateways and signs releases. No torch."""
