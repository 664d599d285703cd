from django.urls import include, path, re_path
from django.views.decorators.csrf import csrf_exempt

from engine.api.mcp import route as mcp
from engine.api.root import api, no_such_route

urlpatterns = [
    *mcp.urlpatterns,
    path("api/", api.urls),
    re_path("^api/", csrf_exempt(no_such_route)),
    path("", include("console.urls")),
]

handler400, handler403 = "console.views.errors.bad_request", "console.views.errors.forbidden"
handler404, handler500 = "console.views.errors.not_found", "console.views.errors.server_error"
