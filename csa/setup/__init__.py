"""Getting started: installing the skill, the demo, and the checks behind `doctor`."""
