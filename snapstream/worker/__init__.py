"""The Faust app that validates, projects and routes arrivals."""
