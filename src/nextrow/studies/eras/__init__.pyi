from .checking import check as check
from .models import Logistic as Logistic
from .models import SigmoidNet as SigmoidNet
from .panel import Panel as Panel
from .pipeline import run as run
from .reading import read_panel as read_panel
from .synthetic import make_tournament as make_tournament
