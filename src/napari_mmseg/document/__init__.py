"""All that a user has done, without Qt: the window is a view of it, and a project is it on disk.

`work.Work` is an immutable snapshot of the layers, inputs, settings, results, strokes, objects and edits.
`document.Document` holds the present snapshot and the undo list. The functions in `commands/` are the only ways to
change it. A command that needs a fit returns a `jobs.Job`, which any thread can compute.
"""
