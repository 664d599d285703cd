from django.core.management import call_command


def test_no_model_change_lacks_a_migration(database_url):
    call_command("makemigrations", check=True, dry_run=True)  # Exits with 1 if one does.
