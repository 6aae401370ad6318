/* Using a scalar again after a callback was given it. */

#pragma once

#define PLAIN_REFERENCE (SVt_IV | SVf_ROK)
#define PLAIN_STRING    (SVt_PV | SVf_POK | SVp_POK)

static inline bool is_untouched(const SV *scalar, U32 flags) { return SvREFCNT(scalar) == 1 && SvFLAGS(scalar) == flags; }

static inline SV *overwrite_string(SV *string, const char *start, size_t length)
{
    SvCUR_set(string, length);
    *SvEND(string) = '\0';
    Copy(start, SvPVX(string), length, char);
    return string;
}
