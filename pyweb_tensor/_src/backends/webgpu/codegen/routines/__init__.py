"""The shaders of routines. Each family's module has `RECIPES`, a function for each routine."""
