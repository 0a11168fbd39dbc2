"""Where the bundled files lie: inside the package when installed from a wheel, beside it in a checkout."""

from pathlib import Path

from parl.core.specs import NEGOTIATION, NEGOTIATOR
from seq2seq import LARGE_MODEL

PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent

SAMPLE = _ROOT / "data" / "sample"
PROMPT_SETS = _ROOT / "data" / "prompts"
SHIPPED_AGENT = _ROOT / "savedmodels" / "default"  # the small one
SHIPPED_RESPONDER = SHIPPED_AGENT / "responder"
SHIPPED_REWARDS = SHIPPED_AGENT / "rewards"
SHIPPED_QUALITY = _ROOT / "savedmodels" / "quality"
LARGE_AGENT = _ROOT / "savedmodels" / "large"
NEGOTIATION_AGENT = _ROOT / "savedmodels" / "negotiation"

# The names of the shipped agents, and of their responders.
SMALL = "small"
LARGE = "large"
SHIPPED_AGENTS = {SMALL: SHIPPED_AGENT, LARGE: LARGE_AGENT, NEGOTIATION: NEGOTIATION_AGENT}
_SHIPPED_MODELS = {
    SMALL: str(SHIPPED_RESPONDER),
    LARGE: LARGE_MODEL,
    NEGOTIATION: str(NEGOTIATION_AGENT / "responder"),
    NEGOTIATOR: str(NEGOTIATION_AGENT / "responder"),
}

DEFAULT_RUN = Path("savedmodels/run")


def responder_spec(spec: str, default: Path = SHIPPED_RESPONDER) -> str:
    """Return the Hub id or the folder to load for a spec, where `default` stands for a folder."""
    return str(default) if spec == "default" else _SHIPPED_MODELS.get(spec, spec)


def agent_folder(name: Path) -> Path:
    """Return the folder of an agent as the user names it. A folder of theirs comes before a shipped agent."""
    is_shipped = str(name) in SHIPPED_AGENTS and not name.is_dir()
    return SHIPPED_AGENTS[str(name)] if is_shipped else name
