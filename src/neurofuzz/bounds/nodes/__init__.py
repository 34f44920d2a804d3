"""The primitive operations that models and limits are lowered to, each with its interval and linear bounds."""
