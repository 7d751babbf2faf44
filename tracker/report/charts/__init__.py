"""Pictures as Vega-Lite definitions. Each takes the tables that the queries return."""
