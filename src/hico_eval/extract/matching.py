"""An extractor that gives new videos the features that a store's own would have."""

from hico_eval.errors import StoreError
from hico_eval.extract.extractor import Extractor
from hico_eval.extract.precision import agreement_in
from hico_eval.store.layout import int8_path, is_folder, require_same_recipe
from hico_eval.store.reader import Store


def extractor_for(store: Store, model: str, device: str = "auto") -> Extractor:
    """Refuses a model that did not make the store."""
    recipe = store.recipe
    if "model_sha256" not in recipe:
        raise StoreError(
            f"{store.path} doesn't say which model made it, so none can be used with it. Leave out --model."
        )
    settings = {key: recipe[key] for key in ("stride", "clips", "precision", "decoder") if key in recipe}
    extractor = Extractor(model, device=device, **settings)
    remedy = "Give the model that made it."
    require_same_recipe(recipe | {"int8_sha256": None}, extractor.recipe, store=store.path, remedy=remedy)
    if extractor.precision == "int8":
        if not (weights := int8_path(store.path, is_folder(store.path))).exists():
            raise StoreError(f"{store.path} was made with the int8 weights in {weights}. Put that file back.")
        extractor.settle_int8([], weights)
        require_same_recipe(recipe, extractor.recipe, store=store.path, remedy=f"{weights} is not its own.")
    # The precision was checked on the store's videos; a stranger's odd file must not decide it again.
    extractor.agreement = agreement_in(recipe.get("notes", {}))
    extractor.load()
    return extractor
