from django.urls import include, path, re_path
from django.views.decorators.csrf import csrf_exempt

from engine.api.root import api, no_such_route

urlpatterns = [path("api/", api.urls), re_path("^api/", csrf_exempt(no_such_route)), path("", include("console.urls"))]
