"""Every change that can be made to a document.

A function that takes a `Document` changes it at once. One that takes a `Work` returns a `Job` for a fit.
"""
