"""Secrets, card numbers and the user part of email addresses are replaced as text comes in. The rest stays."""

from .masker import SECRETS_ONLY, Masker, mask, mask_all, without_colours
from .secret_patterns import is_secret_name, is_session_name
from .secret_values import MASK

__all__ = ["MASK", "SECRETS_ONLY", "Masker", "is_secret_name", "is_session_name", "mask", "mask_all", "without_colours"]
