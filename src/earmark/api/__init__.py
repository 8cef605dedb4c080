"""The public Python face. The package re-exports it."""

from earmark import __getattr__ as __getattr__
