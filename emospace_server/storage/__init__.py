"""SQLite storage: the database base class, the authoring store and its migrations."""
