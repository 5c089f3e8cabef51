"""Web sites. The modules here serve any site, the hub's too; `operator` is the device's own page."""
