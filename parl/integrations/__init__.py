"""PARL inside other systems. Each module needs an extra, and is imported only when it is asked for."""
