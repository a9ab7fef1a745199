"""Reading data. Only `module` imports Lightning."""
