"""The `pyarrow.fs` file system of a location. No cloud's metadata address is asked without consent."""

import os
from typing import Any
from urllib.parse import parse_qsl, unquote

from pyarrow import ArrowException, fs

from streamfuse.errors import SettingsError, suggest
from streamfuse.runtime.store.location import Location, Uri

METADATA_VARIABLE = "STREAMFUSE_CLOUD_METADATA"
S3_OPTIONS = ("region", "scheme", "endpoint_override", "tls_ca_file_path", "allow_bucket_creation")
CONNECT_SECONDS, SILENCE_SECONDS = 3, 10


def open_filesystem(location: Location) -> tuple[fs.FileSystem, str]:
    """And the path of `out` in it."""
    if location.local or (uri := location.uri) is None:
        return fs.LocalFileSystem(), location.canonical
    if os.environ.get(METADATA_VARIABLE) != "true":
        _keep_off_metadata(location, uri)
    try:
        if uri.scheme == "s3":
            return _s3(uri), location.root.removeprefix("s3://")
        filesystem, path = fs.FileSystem.from_uri(location.out)
    except (ArrowException, ImportError, OSError) as error:
        # pyarrow's messages quote the URI.
        reason = "" if uri.secret or uri.query else f" {error}"
        raise SettingsError(f"pyarrow cannot open {location}.{reason}") from None
    return filesystem, path.rstrip("/")


def _keep_off_metadata(location: Location, uri: Uri) -> None:
    """Each cloud's client goes there for credentials when it finds no others, and AWS's also for a region."""
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")  # the only switch, and it is read again later
    google = uri.scheme in ("gs", "gcs") and "GOOGLE_APPLICATION_CREDENTIALS" not in os.environ
    if google or uri.scheme in ("abfs", "abfss"):
        raise SettingsError(
            f"The client for {location} may ask the cloud's metadata address for credentials. "
            f"To allow that, set {METADATA_VARIABLE}=true."
        )


def _s3(uri: Uri) -> fs.FileSystem:
    """Not by `from_uri`, which takes no timeouts, and asks Amazon for the region of any server's bucket."""
    options: dict[str, Any] = dict(parse_qsl(uri.query))
    for name in options.keys() - set(S3_OPTIONS):
        raise SettingsError(f"An s3:// address takes no option {name!r:.40}. {suggest(name, S3_OPTIONS)}")
    options["allow_bucket_creation"] = options.get("allow_bucket_creation") == "true"
    if endpoint := os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"):
        options.setdefault("endpoint_override", endpoint)
    if uri.user:
        options |= {"access_key": unquote(uri.user), "secret_key": unquote(uri.secret or "")}
    return fs.S3FileSystem(
        connect_timeout=CONNECT_SECONDS,
        request_timeout=SILENCE_SECONDS,
        retry_strategy=fs.AwsDefaultS3RetryStrategy(max_attempts=1),
        allow_delayed_open=True,  # a small file then takes one request
        **options,
    )
