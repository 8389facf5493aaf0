"""Plots and the HTML page.

Each picture is described once, as a ``Chart``. ``figures`` draws charts with Matplotlib, and ``svg`` writes them for
the page, which so needs no extra package.
"""
