"""The names and the words with which sources say that a row is switched on or off."""

SWITCHES = ("active", "is_active", "enabled", "is_enabled")
STATUSES = ("status", "state")
DELETED = ("deleted", "is_deleted", "_fivetran_deleted")
ON = ("ENABLED", "ACTIVE", "RUNNING", "ONLINE", "ON", "LIVE", "TRUE", "1")
OFF = ("PAUSED", "DISABLED", "REMOVED", "DELETED", "ARCHIVED")
