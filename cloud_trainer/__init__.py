"""All that runs in the cloud: training, tuning, export and the hub."""
