"""Named settings."""

from decocdr_ray.config import DeviceSettings, FeedbackSettings, Settings
from decocdr_ray.privacy.settings import PrivacySettings


def paper() -> Settings:
    """The paper's recipe, as near as these modules come. Its feedback is NOT private.

    Each device trains from scratch and ranks by Eq. 10 in the GFE's space alone. Feedback is
    exact, and only reorders what the first step retrieved.
    """
    return Settings(
        device=DeviceSettings(score="density", meta_steps=0, adapt_steps=16),
        feedback=FeedbackSettings(steering=False, covering=1),
        privacy=PrivacySettings(exact=True),
    )
