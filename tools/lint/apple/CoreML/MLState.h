// A file of its own, as in Apple's SDK, where it marks the SDK of macOS 15 or later.
#pragma once

#import <Foundation/Foundation.h>

#pragma clang assume_nonnull begin

@class MLMultiArray;

API_AVAILABLE(macos(15.0))
@interface MLState : NSObject
- (void)getMultiArrayForStateNamed:(NSString*)name handler:(void (^)(MLMultiArray*))handler;
@end

#pragma clang assume_nonnull end
