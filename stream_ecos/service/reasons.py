"""Why a record is dead-lettered."""

from enum import StrEnum

from stream_ecos.errors import InputError


class Reason(StrEnum):
    MALFORMED = "malformed"
    SCHEMA_REGISTRY = "schema_registry"
    NOT_AN_OBJECT = "not_an_object"
    NO_FEATURES = "no_features"
    BAD_FEATURE = "bad_feature"
    BAD_LABEL = "bad_label"
    BAD_ID = "bad_id"
    BAD_WEIGHT = "bad_weight"
    BAD_BATCH = "bad_batch"
    WRONG_LENGTH = "wrong_length"
    WRONG_LABEL_TYPE = "wrong_label_type"
    WRONG_PARTITION = "wrong_partition"
    TOO_LARGE = "too_large"
    TOO_MANY_ROWS = "too_many_rows"
    TOO_MANY_FEATURES = "too_many_features"
    TOO_MANY_CLASSES = "too_many_classes"
    TOO_MANY_KEYS = "too_many_keys"
    REFUSED = "refused"
    NO_ROW = "no_row"
    TOO_LATE = "too_late"
    ROW_DROPPED = "row_dropped"
    CONFLICTING_LABEL = "conflicting_label"
    REPEATED_LABEL = "repeated_label"
    LABEL_RENAMED = "label_renamed"


class Rejection(InputError):
    """A record cannot be used. The message may quote it; the reason never does."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
