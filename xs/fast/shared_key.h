/* A hash lookup for a key that is a shared string, whose address is its identity. */

#pragma once

static inline SV *fetch_shared(const HV *hash, const SV *key)
{
    const HEK *shared = SvSHARED_HEK_FROM_PV(SvPVX_const(key));
    if (!hash || !HvARRAY(hash))
        return NULL;
    for (const HE *entry = HvARRAY(hash)[HEK_HASH(shared) & HvMAX(hash)]; entry; entry = HeNEXT(entry)) {
        if (HeKEY_hek(entry) == shared)
            return HeVAL(entry);
    }
    return NULL;
}
