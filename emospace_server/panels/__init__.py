"""Screens described as widgets. The web page renders them as HTML; the server draws them for headsets."""
