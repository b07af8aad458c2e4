"""Programs that the command line runs inside Pyodide. They use only the public API."""
