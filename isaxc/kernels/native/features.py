"""What a model may have. Where a kernel tests only these, a program gets the branch that holds for its model."""

SEARCHES = True  # rather than samples
HAS_AGREEMENTS = True
HAS_PAIR_TABLES = True
HAS_PAIR_RULES = True
HAS_TOTALS = True
HAS_PAIR_ITEMS = True  # some total has items that read two sites
HAS_LINES = True
HAS_FORMULAS = True
HAS_WIDE_RULES = True  # among the totals, lines and formulas
HAS_WIDE_SCORES = True
HAS_MANY_VALUES = True  # some site has over two
HAS_SHARED_TOTALS = True  # two values of one site add to the same total
IS_SEPARABLE = True  # there are no lines or formulas, so a change can be weighed without being made
HAS_EXCHANGES = True
HAS_SHIFTS = True  # some rule calls for more changes of two sites than swaps
SWAPS_KEEP_TOTALS = True  # and there are no shifts
HAS_WINDOWS = True
HAS_TOURS = True
HAS_LOOPS = True
HAS_TRIANGLES = True  # of frustrated bonds, whose clusters are bounded by worms
IS_PROPOSAL = True  # other terms, which only JAX evaluates, have the last word on each move
COARSENS = True  # a search may merge neighbours, since there are only attractive bonds, fields and totals
BACKTRACKS = True  # every rule is a pair or a total of single sites, and so can be propagated
EVOLVES = True  # there are only repulsive agreements, so an answer is a partition of the sites
HAS_ONE_HOT = True  # groups of bits, of which just one should be 1, are also searched as single sites
HAS_ONLY_RULES = True  # so that any legal assignment is an optimum
