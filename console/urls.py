from django.http import HttpResponse
from django.urls import path

urlpatterns = [path("sign-in/<str:secret>", lambda request, secret: HttpResponse(), name="sign-in-link")]
