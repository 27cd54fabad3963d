"""CEL, evaluated on Foreplan's own values. Use it through `conditions`."""
