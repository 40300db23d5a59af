"""The processors of transformers, for a config with steps that we do not follow ourselves."""

from typing import Any

from .._extras import require
from .answers import RefusalError


def processor(class_name: str, config: dict[str, Any]) -> Any:
    """Builds one of transformers' own classes from the config alone: no code or file is fetched."""
    require(f"a preprocessor config for {class_name}", "transformers")
    import transformers

    if not hasattr(transformers, class_name):
        raise RefusalError(
            f"the preprocessor config needs {class_name}, which transformers "
            f"{transformers.__version__} lacks; --preprocessor names another config"
        )
    return getattr(transformers, class_name).from_dict(dict(config))
