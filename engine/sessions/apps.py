from django.apps import AppConfig


class Sessions(AppConfig):
    name = "engine.sessions"
    label = "gateway"  # Django's own sign-in sessions have taken the obvious one.
