"""Pictures, the HTML report and exports."""
