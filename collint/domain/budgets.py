"""Every cap on the analysis. What passes one becomes unknown, and never varies or is sharded.

A function that passes a cap on work is counted in the closing line and listed by `inspect`. The
front end lies below this module, so its two limits are in `frontend/limits.py`.
"""

MAX_LITERALS = 24
"""Constants that one value can stand for. Enough for the events of a large hook system."""

MAX_REFERENCES = 24
"""Objects or functions that one value can stand for. A call interprets each of them."""

MAX_ITEMS = 48
"""Items or keys of a container that are kept apart. Beyond it they share one description."""

MAX_NESTING = 4
"""Levels of containers within containers. A loop that nests a list in itself ends here."""

MAX_NESTED_PARTIALS = 3
"""Partial functions within each other. A loop that chains hooks doubles them in each pass."""

MAX_PATH = 7
"""Attributes in the access path of an unknown object. A loop over `node.next` ends here."""

MAX_WITNESS_STEPS = 8
"""Steps in one chain of evidence. Nobody reads more."""

MAX_DISTANCE = 8
"""Steps, calls and options in the evidence of a default finding. In real projects, about nine in
ten of the longer ones were false."""

MAX_CALLS_TO_A_BACKWARD_PASS = 3
"""Calls from a loop to its backward pass that count towards it. However deep that lies, a training
loop is sure to get there."""

MAX_CALLS_TO_A_COLLECTIVE = 4
"""Calls from a default finding to a collective in another file, other than a pass of a model. An
argument to any of them may turn it off, and 12 of 13 deeper ones were false."""

MAX_FILES_OF_A_CAUSE = 2
"""Files through which a test's cause passes in a default finding. Those with more were false."""

MAX_DISTANCE_OF_AN_ERROR = 4
"""The distance of an error, with all its calls. Beyond it, most were false."""

USUAL_DISTANCE_OF_A_LOOP = 3
"""What an uneven loop or a decode loop gets on top of both, as its cause lies in a loader or in a
model's output."""

STEPS_OF_A_LOADER = 2
"""Steps in the evidence of a batch as it comes: the sampler's and the loader's."""

MAX_STEPS_OF_CONTENT = 5
"""Steps from local data to a test of it. On real trainers, longer chains were false alarms."""

MAX_STEPS_OF_ASSUMED_CONTENT = 4
"""The same, where it is only assumed that the data is local, and no model has run on it."""

MAX_STEPS_OF_ANY_OUTPUT = 2
"""Steps within which a model's output is trusted to differ, whatever else it is mixed with."""

MAX_TOTAL_CUTS = 2
"""Tests that each seem to cut a whole loss off from the model, where it is summed from a container
of optional terms. With more, they only choose those terms."""

MAX_CALLS_TO_A_GUESS = 3
"""Calls on the way to something that is only named like a model. Deeper, it is a helper's."""

MAX_CALLS_TO_MATTER = 3
"""Calls from a function to something distributed, for it to be run as an entry point. In a large
project nearly everything gets there in the end."""

MAX_NAMES_IN_A_SHORT_CALLER = 20
"""Names in a method that is run again to give a helper its arguments. To rerun the long ones too
would add a tenth to a cold check."""

MAX_UNROLLED = 12
"""Known items for which a loop's body is interpreted once each, as for a list of hooks."""

MAX_UNROLLED_IN_A_CALL = 5 * MAX_UNROLLED
"""The same, for all the loops of one call. Nested ones would multiply."""

MAX_PASSES = 6
"""Passes over a loop before it must be stable. Real loops need two or three."""

MAX_EXACT_CONTEXTS = 6
"""Summaries of one function, for one entry point, before a call with like arguments borrows one. A
helper with a thousand callers is then interpreted a few times."""

MAX_QUIET_COST = 150
"""Statements spent on a function that does not communicate, for one entry point, before a call with
like arguments borrows a summary. Most of a trainer is metrics, logging and conversions."""

MAX_COST = 1_000
"""The same for one that does. Each loop round its call would otherwise multiply its cost."""

LEAST_SUMMARIES = 3
"""Summaries that such a function gets whatever they cost, for a loop of epochs to settle."""

MAX_CHEAP_COST = 5
"""Statements for each call of a function that is always followed, as a getter is. To borrow its
summary would save nothing, and lose the object that it returns."""

MAX_CONTEXTS = 60
"""Summaries of one function for one entry point. Later calls that can borrow none are unknown."""

MAX_RECURSION = 1
"""Calls of a function from within itself. One is enough to reach the leaves of a structure."""

MAX_CALL_DEPTH = 40
"""Calls within calls. The deepest real trainers reach about 25."""

MAX_STATEMENTS = 120_000
"""Statements interpreted for one entry point, which take a few seconds."""

MAX_SHARED_STATEMENTS = 2 * MAX_STATEMENTS
"""Statements for a call of one function, divided among all the files that import it."""

LEAST_SHARE = 3_000
"""What such a call gets however many files share it. So does a call from a test, and the
constructor of another file's object that was made out of sight. It is enough to build a loader or
to wrap a model."""

MAX_STATEMENTS_TO_REPEAT = 1_000
"""Statements of a method that is run again to see what it stored itself, as a hook does. A longer
one is a whole run of training, which is called once."""

MAX_STATEMENTS_IN_FULL = 200
"""Statements of one entry point after which the plain layers of a model are no longer followed. A
short script is read in full, since only then can it be told which of them a loss depends on."""

MAX_STATEMENTS_TO_BUILD = 1_000
"""Statements of a model's constructor after which a layer is followed only if its own code is not
plain. By then each kind of layer has mostly been built once, and each is also an entry point."""

MAX_OVERRIDES = 6
"""Subclasses that stand in for an abstract method. With more, the call is not followed."""

MAX_CALLS_IN_AN_OVERRIDE = 2
"""Calls from an override to a collective, for it to be tried on an object that may not have it."""

MAX_MODELS = 3
"""Classes that a model can have before a collective in the `forward` of one is only a guess."""

MAX_REGISTRANTS = 16
"""Modules that are imported to fill a registry, other than for a script. Otherwise each model of a
large zoo would import all the others."""

MAX_DELEGATIONS = 4
"""Objects in a row whose `__iter__` returns another such object. A cycle of them ends here."""

MAX_CALLBACKS = 40
"""Functions handed to unknown code that are run for one entry point. The rest are entry points."""

MAX_REACHES = 24
"""Distinct collectives that the judge remembers for one stretch of code."""

MAX_CONTEXTS_OF_A_FINDING = 4
"""Ways to reach one place that are kept, the most certain first."""

# Reading launches.

MAX_SHELL_EXPANSION = 20_000
"""Length of an expanded shell word. A variable that doubles on each line would fill memory."""

MAX_COMPOSED_FILES = 2_000
"""Files in one Hydra composition. Groups whose options have groups multiply."""

MAX_COMPOSED_VALUES = 200_000
"""Values in one Hydra composition. So do references to sections that hold references."""

MAX_CONFIG_VALUES = 50_000
"""Values in one config. A few YAML aliases can stand for more than memory holds."""

MAX_CONFIG_BYTES = 64_000
"""Settings are typed by hand. A larger file is data."""

MAX_LOCK_BYTES = 8_000_000
"""A lock file is generated, and lists the hashes of every wheel."""

MAX_JSON_PER_FOLDER = 200
"""A folder with more JSON files holds samples, and none of them is opened."""
