from django.urls import path

from console.views import inbox, sign_in

urlpatterns = [
    path("", sign_in.home, name="home"),
    path("sign-in/", sign_in.how_to, name="sign-in"),
    path("sign-in/<str:secret>", sign_in.link, name="sign-in-link"),
    path("sign-out/", sign_in.sign_out, name="sign-out"),
    path("inbox/", inbox.inbox, name="inbox"),
]
