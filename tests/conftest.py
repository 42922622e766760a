from hypothesis import settings

# No deadline, because the first example compiles the kernels.
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
