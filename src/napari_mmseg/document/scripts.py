"""The script that “Copy as Python” gives."""

from napari_mmseg.analysis.classes import named_axes
from napari_mmseg.analysis.objects import find_objects, object_table
from napari_mmseg.analysis.script import Code, Script, call, embedded, import_of
from napari_mmseg.batch.selection import Objects, Range
from napari_mmseg.cells.assay import Assay
from napari_mmseg.document.provenance import all_channels_script
from napari_mmseg.document.work import ImageWork


def script_of(own: ImageWork) -> Script:
    """Return the lines that give an image's result, and its objects if the user has asked for any. This is slow."""
    result = own.painted()
    script, source = result.script, result.source
    if not own.objects.is_wanted:
        return script
    options, naming = own.objects.options_for(result), (source.table_unit, list((source.whole or source).channel_names))
    if source.whole is not None:
        script = script.then(all_channels_script(source.whole))
    if named_axes(result.state.with_axis_names(source.axis_names).image) != named_axes(result.state.image):
        script = script.then(f"result = {call('result.with_axis_names', source.axis_names)}")
    assay_imports = [import_of(Assay), *(import_of(type(step)) for step in options.assay.steps)]
    if own.objects.is_by_hand:
        script = script.then(lambda: embedded("objects", own.objects.measure(result).objects))
        if (unfiltered := own.objects.unfiltered(result)) is not None:
            script = script.then(lambda: embedded("unfiltered", unfiltered))
        if options.assay:
            more = {"unfiltered": None if unfiltered is None else Code("unfiltered")}
            measuring = call(f"{options.assay!r}.measure", Code("result"), Code("objects"), *naming, **more)
            return script.then(f"table, sets = {measuring}", *assay_imports)
    elif options.assay:
        line = f"objects, table, dropped, sets = {call(f'{options!r}.measure_all', Code('result'), *naming)}"
        return script.then(line, import_of(Objects), import_of(Range), *assay_imports)
    elif options.keep or options.track or options.sam_size or isinstance(options.label, str):
        line = f"objects, table = {call(f'{options!r}.measure', Code('result'), *naming)}"
        return script.then(line, import_of(Objects), import_of(Range), *assay_imports)
    else:
        line = f"objects = {call('find_objects', Code('result'), options.label, **options.options())}"
        script = script.then(line, import_of(find_objects))
    line = f"table = {call('object_table', Code('result'), Code('objects'), *naming)}"
    return script.then(line, import_of(object_table))
