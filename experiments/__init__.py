"""The recipes: each is a config and the stages that it runs."""
