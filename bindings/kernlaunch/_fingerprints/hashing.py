import hashlib


def digest(data: bytes | str) -> str:
    data = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return hashlib.sha256(data).hexdigest()[:16]
