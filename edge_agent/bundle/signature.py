"""A release: the signed statement that a bundle is for a site, or for the whole fleet."""

from typing import Annotated, Literal

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from pydantic import Field, ValidationError

from edge_agent.bundle.archive import MAX_BUNDLE_BYTES, Bundle, digest
from edge_agent.bundle.manifest import Digest, PartName, Section
from edge_agent.errors import BundleError
from edge_agent.wire.v1.releases_pb2 import SignedRelease

_PURPOSE = b"diascreen release\n"


class Part(Section):
    digest: Digest
    size: Annotated[int, Field(ge=0, le=MAX_BUNDLE_BYTES)]


class Release(Section):
    format: Literal[1] = 1
    number: Annotated[int, Field(ge=1)]
    task: Annotated[str, Field(pattern=r"^[a-z][a-z0-9-]{0,63}$")]
    site: str | None
    """The audience. None is the whole fleet."""
    parts: dict[PartName, Part]
    """Every part of the bundle, the manifest included.

    With none, the release withdraws: a site then follows the fleet, and the fleet runs the starter.
    """

    @classmethod
    def of(cls, bundle: Bundle, number: int, site: str | None = None) -> "Release":
        parts = {name: Part(digest=digest(part), size=len(part)) for name, part in bundle.parts.items()}
        return cls(number=number, task=bundle.manifest.task, site=site, parts=parts)

    def sign(self, key: Ed25519PrivateKey) -> SignedRelease:
        statement = self.model_dump_json().encode()
        return SignedRelease(statement=statement, signature=key.sign(_PURPOSE + statement))

    @classmethod
    def verify(cls, signed: SignedRelease, key: Ed25519PublicKey, site: str) -> "Release":
        """The release, if `key` signed it for `site` or the fleet. The caller checks that numbers rise."""
        try:
            key.verify(signed.signature, _PURPOSE + signed.statement)
            release = cls.model_validate_json(signed.statement)
        except InvalidSignature as error:
            raise BundleError("The release is not signed with the key that this device pinned.") from error
        except ValidationError as error:
            raise BundleError("The release is in an unknown format. Upgrade Diascreen.") from error
        if release.site not in (None, site):
            raise BundleError(f"Release {release.number} is for another site.")
        return release

    def assemble(self, parts: dict[str, bytes]) -> Bundle:
        """The bundle, if `parts` (name to content) are the very ones that were signed."""
        bundle = Bundle(parts)
        if self.of(bundle, self.number, self.site) != self:
            raise BundleError(f"The parts are not those of release {self.number}.")
        return bundle
