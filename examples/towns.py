"""The main job on simulated data: 3,000 households that move between five towns.

`make_simulated_towns.py` wrote the files.
"""

from pathlib import Path

import populace

here = Path(__file__).parent
print("These data are simulated. The truth: move -2, log(wage) 0.8, log(share) -0.3.\n")
panel = populace.read_panel(here / "simulated_towns.csv")
model = populace.fit(panel, "C(state) + move + log(wage) + log(share)", covariates=here / "simulated_wages.csv")
print(model, end="\n\n")
print(model.predict(bonus="0.2 * (state == 'hills')"))
